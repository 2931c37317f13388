"""Priors and posteriors that one run saves for the next."""

import argparse
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from jaxconj import CovariateModel, Fit, InputError, storage
from jaxconj.batch.jobs.column import SLICE, slices, stored, take
from jaxconj.cli.job import Job
from jaxconj.cli.tables.columns import label_in
from jaxconj.cli.tables.sql import identifier
from jaxconj.likelihoods.pairing import paired
from jaxconj.storage.header import blamed, opened
from jaxconj.storage.structure import in_words


def check(args: argparse.Namespace) -> None:
    """Before any work. A saved model's covariates and a lone --group-by stand in for options."""
    if args.save_prior and (args.prior or args.strata):
        args.usage_error("--save-prior needs a prior that is learnt without strata")
    header = storage.read_header(args.prior) if args.prior else None
    if header and header.batch_shape and not header.has_ids:
        raise InputError(f"{args.prior} has a prior for each group, but no ids to match them by")
    if args.id is None and len(args.group_by) == 1:
        (args.id,) = args.group_by
    if args.id is None and (args.save_posteriors or (header and header.has_ids)):
        args.usage_error("posteriors are saved and continued by id; name that column with --id")
    if header and not args.covariate:
        args.covariate = list(header.covariate_names or ())
    if header and header.covariate_names not in (None, tuple(args.covariate)):
        raise InputError(f"the covariates of {args.prior} are {', '.join(header.covariate_names)}")


def _names(args: argparse.Namespace, prior: Any) -> Any:
    return args.covariate if isinstance(prior, CovariateModel) else None


def _learnt(fit: Fit) -> Any:
    """The prior of a new group, which strata do not give."""
    return fit.model or (None if fit.prior.batch_shape else fit.prior)


def save_prior(args: argparse.Namespace, job: Job, fit: Fit | None) -> None:
    if fit and (draft := job.outputs.drafts.get("save_prior")):
        storage.save(draft, prior := _learnt(fit), covariate_names=_names(args, prior))


class Saved:
    """What --prior names, and the ids that join it and --save-posteriors to the input."""

    def __init__(self, args: argparse.Namespace, job: Job) -> None:
        self.args, self.job, self.table = args, job, job.table
        self.header = storage.read_header(args.prior) if args.prior else None
        self.is_continued = bool(self.header and self.header.has_ids)
        self.new_groups = self.absent_groups = 0
        if self.is_continued or args.save_posteriors:
            self._read_ids()
        if self.is_continued:
            self._read_posteriors()

    def _count(self, rows: str) -> int:
        return self.table.database.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]

    def _read_ids(self) -> None:
        table, name = self.table, self.args.id
        text = label_in(table, name, exact=True)
        table.database.execute(
            f"CREATE VIEW ids AS SELECT rowid, {text} AS id FROM {table.relation}"
        )
        query = "SELECT min(rowid), max(rowid), id FROM ids GROUP BY id HAVING count(*) > 1"
        if twin := table.database.execute(f"{query} ORDER BY 1 LIMIT 1").fetchone():
            problem = f"is {twin[2][:40]!r}, as in {table.place(twin[0])}; --group-by sums them"
            raise table.cell_error(name, twin[1], problem)

    def _read_posteriors(self) -> None:
        """Through Arrow, which checks the file's checksums."""
        with opened(self.args.prior) as (_, file):
            rows = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(SLICE))
            self.table.database.from_arrow(rows).create("saved")
            if self._count("(SELECT DISTINCT id FROM saved)") < self._count("saved"):
                raise InputError("it has an id twice")
        self.new_groups = self._count("ids ANTI JOIN saved USING (id)")
        self.absent_groups = self._count("saved ANTI JOIN ids USING (id)")
        if self.new_groups == self.table.length:
            raise InputError(f"no id in column {self.args.id!r} is in {self.args.prior}")

    @property
    def shared(self) -> Any:
        """The saved prior of a group that is new."""
        assert self.header is not None
        return self.header.prior if self.is_continued else storage.load(self.args.prior)

    def _parameters(self, rest: str) -> Iterator[Any]:
        assert self.header is not None
        columns = ", ".join(f"saved.{identifier(name)}" for name in self.header.columns)
        return self.table.batches("Matching ids", f"SELECT {columns} FROM {rest}")

    def _continued(self, prior: Any) -> Iterator[Any]:
        assert self.header is not None
        start = 0
        for batch in self._parameters("ids LEFT JOIN saved USING (id) ORDER BY ids.rowid"):
            rows = slice(start, start := start + len(batch))
            with blamed(self.args.prior):
                yield self.header.distribution(batch, take(prior, rows))

    def priors(self) -> Any:
        """The groups' priors, which take the place of their covariates; None without --prior."""
        if self.header is None:
            return None
        priors, data = self._priors(), self.job.data
        try:
            paired(*(take(x, slice(0, 1)) for x in (priors, data)))
        except (InputError, TypeError) as error:
            held, kind = in_words(self.header.structure), type(data).__name__
            raise InputError(f"{self.args.prior} holds {held}, no prior for {kind}") from error
        return priors

    def _priors(self) -> Any:
        job, prior = self.job, self.shared
        if isinstance(prior, CovariateModel):
            if prior.kind is not type(job.data):
                raise InputError(f"{self.args.prior} is a model for {prior.kind.__name__}")
            if "covariates" not in job.options:
                raise InputError(
                    f"{self.args.prior} is a model of covariates; name each with --covariate"
                )
            prior = stored(prior.priors, job.options.pop("covariates"), job.data)
        if not self.is_continued:
            return prior
        if prior is None and self.new_groups:
            raise InputError(
                f"{self.new_groups:,} ids are new, but {self.args.prior} has no prior for them, as "
                "after --strata; leave them out, or learn a prior again from all the data"
            )
        return job.held(job.store.joined(self._continued(prior), self.table.length))

    def save_posteriors(self, posterior: Any, fit: Fit | None) -> None:
        """Saved groups that have no row this time are carried over."""
        if not (draft := self.job.outputs.drafts.get("save_posteriors")):
            return
        ids = self.table.batches("Saving", "SELECT id FROM ids")
        if self.absent_groups:
            assert self.header is not None
            absent = "saved ANTI JOIN ids USING (id) ORDER BY saved.rowid"
            present = (take(posterior, rows) for rows in slices(self.table.length))
            parts = chain(present, map(self.header.distribution, self._parameters(absent)))
            posterior = self.job.store.joined(parts, self.table.length + self.absent_groups)
            ids = chain(ids, self.table.batches("Saving", f"SELECT id FROM {absent}"))
        prior = _learnt(fit) if fit else self.shared
        storage.save(
            draft,
            posterior,
            ids=(batch[0] for batch in ids),
            prior=prior,
            covariate_names=_names(self.args, prior),
            assume_unique=True,
        )
