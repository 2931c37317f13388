"""Saving and loading, and the stored samples of each version of the format."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stored_cases import CASES, IDS, posteriors, shared_prior

import jaxconj as jc
from jaxconj.storage import families, load, load_ids, read_header, save
from jaxconj.storage.files import whole_file

V1 = Path(__file__).parent / "stored" / "v1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.parquet"


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert isinstance(x, jax.Array)
        assert (x.shape, x.dtype, x.tobytes()) == (y.shape, y.dtype, y.tobytes())


def assert_written_alike(new, old):
    assert pq.read_table(new).equals(pq.read_table(old))
    assert description(new) == description(old)


def description(path):
    return json.loads(pq.read_metadata(path).metadata[b"jaxconj"])


def rewritten(source, path, change=None, **columns):
    content, table = description(source) | (change or {}), pq.read_table(source)
    table = pa.table({name: table[name] for name in table.column_names} | columns)
    pq.write_table(table.replace_schema_metadata({"jaxconj": json.dumps(content)}), path)
    return path


@pytest.mark.parametrize("name", CASES)
def test_version_1_opens_and_is_still_what_is_written(name, path):
    value = CASES[name]()
    assert_same(load(V1 / f"{name}.parquet"), value)
    save(path, value)
    assert_written_alike(path, V1 / f"{name}.parquet")


def test_version_1_posteriors_by_id(path, x64):
    found = load(V1 / "posteriors.parquet", ids=["Zoë", "new", "007"])
    assert (found.alpha.tolist(), found.beta.tolist()) == ([1e9, 2, 3], [6, 8, 17])
    assert load_ids(V1 / "posteriors.parquet").tolist() == IDS
    save(path, posteriors(), ids=IDS, prior=shared_prior())
    assert_written_alike(path, V1 / "posteriors.parquet")


def test_version_1_covariate_model(path, x64):
    model = load(V1 / "model.parquet")
    assert model.names == read_header(V1 / "model.parquet").covariate_names == ("time", "dose")
    slab, spike = model.priors([1_700_000_002.5, 0]).components
    odds = 2 / 8 * np.exp(2 * 0.25 + -1 * -2)
    np.testing.assert_allclose([slab.alpha, slab.beta], [10 * odds / (1 + odds), 10 / (1 + odds)])
    assert spike.value == 0.5
    save(path, model)
    assert_written_alike(path, V1 / "model.parquet")
    save(path, model.priors([[1.7e9, 0]]), ids=["a"], prior=model, covariate_names=["t", "d"])
    assert read_header(path).covariate_names == ("t", "d")
    assert_same(jax.tree.leaves(read_header(path).prior), jax.tree.leaves(model))
    with pytest.raises(jc.InputError, match=r"ids\[1\] is new, so it needs prior=model.priors"):
        load(path, ids=["a", "b"])


def test_a_float32_model_keeps_a_centre_far_from_zero(path):
    save(path, load(V1 / "model.parquet"))
    assert description(path)["covariates"]["centre"] == [1_700_000_000.5, 1]
    slab = load(path).priors([1_700_000_000.5, 1]).components[0]
    np.testing.assert_allclose([slab.alpha, slab.beta], [2, 8], rtol=1e-6)


def test_columns_have_the_documented_names():
    (row,) = pq.read_table(V1 / "scalars.parquet").to_pylist()
    expected = {
        "component_0_value": 1,
        "component_0_value_complement": 2.0**-40,
        "component_1_log_weight": -np.inf,
        "component_2_beta": 4,
        "component_3_component_1_scale": 8,
        "component_4_component_0_rate": 10,
        "component_4_component_1_log_weight": 0,
        "component_6_base_df": np.inf,
        "component_6_lower_complement": 0.75,
        "component_7_prior_base_loc": -1,
        "component_7_data_failures": 7,
        "component_12_data_inverse_se": 0.25,
    }
    assert {name: row[name] for name in expected} == expected
    assert pq.read_table(V1 / "matrices.parquet")["scatter_root_0_1"].to_pylist() == [1]
    alpha = pq.read_table(V1 / "vectors.parquet")["component_0_alpha_1"]
    assert alpha.to_pylist() == [2, 4, 6, 8, 10, 12]


def test_every_prior_and_every_scalar_likelihood_is_stored_and_sampled():
    public = {x for x in vars(jc).values() if isinstance(x, type)}
    wanted = {x.__name__ for x in public if issubclass(x, jc.Distribution)}
    wanted |= {x.__name__ for x in public if issubclass(x, jc.Data) and x._domain}
    wanted -= {"Distribution", "ScalarDistribution", "MultivariateStudentT", "Poisson"}
    wanted = {x for x in wanted if x.endswith("Data") or "nomial" not in x}  # Predictives.
    assert wanted | {"Flat", "Jeffreys"} == set(families.RECORDS)
    sampled = json.dumps([description(file) for file in V1.iterdir()])
    assert [name for name in families.RECORDS if f'"{name}"' not in sampled] == []


def test_round_trips_keep_every_bit(path, eps):
    prior = jc.Mixture([jc.Point(1 - 1e-12), jc.Beta(1 / 3, 0.1), jc.Beta(1, 1)], [0.3, 0.7, 0])
    trials = np.array([[10, 0], [1, 7]])  # The third group is bad, so NaN.
    value = jax.jit(lambda k: jc.update(prior, jc.BinomialData(k, trials)))(np.array([3, 0]))
    assert np.isnan(value.log_weights[1, 0]).all()
    for each in (value, prior, jc.Beta(np.ones((0, 2)), 1), jc.Dirichlet(np.ones((2, 0, 3)))):
        save(path, each)
        assert_same(load(path), each)


def test_float64_is_rounded_without_x64_unless_that_ruins_it(path):
    found = load(V1 / "posteriors.parquet")
    assert_same(found, posteriors())
    rewritten(V1 / "posteriors.parquet", path, beta=[1, 1e-60, 1])
    with pytest.raises(jc.InputError, match=r"beta\[1\] is 0.0, .*enable x64"):
        load(path)


@pytest.mark.parametrize(
    ("prior", "for_new"),
    [
        (jc.LogitScale(jc.Normal(-1, 2)), None),
        (jc.Mixture([jc.Beta(2, 8), jc.Beta(8, 2)]), jc.Beta([1, 2, 3], 4)),
    ],
    ids=["numerical", "padded"],
)
def test_continuing_by_id_equals_pooling(path, prior, for_new):
    save(path, jc.update(prior, jc.BinomialData([1, 2], 9)), ids=["a", "b"], prior=prior)
    before = load(path, ids=["b", "c", "a"], prior=for_new)
    found = jc.update(before, jc.BinomialData([3, 4, 5], 6))
    pooled = jc.update(prior, jc.BinomialData([5, 4, 6], [15, 6, 15]))
    if for_new is None:
        assert_same(found, pooled)
    else:
        np.testing.assert_allclose(found.mean, [pooled.mean[0], 6 / 12, pooled.mean[2]], rtol=1e-6)


def test_rows_of_nulls_in_a_batch_get_the_stored_prior():
    header = read_header(V1 / "posteriors.parquet")
    assert (header.columns, header.batch_shape, header.has_ids) == (["alpha", "beta"], (3,), True)
    found = header.distribution(pa.record_batch({"beta": [None, 5.0], "alpha": [None, np.nan]}))
    np.testing.assert_array_equal([found.alpha, found.beta], [[2, np.nan], [8, 5]])
    with pytest.raises(jc.InputError, match="row 1 has only some"):
        header.distribution(pa.record_batch({"beta": [1.0, 5.0], "alpha": [1.0, None]}))


class Sliced:
    """Allows no more than `save` may ask of a column that is larger than memory."""

    def __init__(self, values):
        self.shape, self.dtype, self.values = values.shape, values.dtype, values

    def __getitem__(self, rows):
        assert rows.stop - rows.start <= 4
        return self.values[rows]


def test_saving_streams(path, monkeypatch):
    monkeypatch.setattr("jaxconj.storage.saving.MOST_ROWS", 4)
    monkeypatch.setattr("jaxconj.storage.ids.PIECE", 3)
    value = jc.Mixture([jc.Point(np.linspace(0, 1, 10)), jc.Beta(np.arange(1, 11), 2)])
    ids = np.array([f"{index:03}" for index in range(10)])
    for given in (Sliced(ids), (pa.array(part) for part in np.split(ids, [1, 1, 9]))):
        save(path, jax.tree.map(lambda x: Sliced(np.asarray(x)), value), ids=given)
        assert pq.read_metadata(path).num_row_groups == 3
        assert_same(load(path, ids=ids), value)
    with pytest.raises(jc.InputError, match=r"ids\[9\] is '000', and so is ids\[0\]"):
        save(path, value, ids=[*ids[:9], "000"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": [7, 8, 9]}, "must be text, not int64"),
        ({"ids": ["a", 8, "c"]}, "must all be text"),
        ({"ids": ["a", None, "c"]}, r"ids\[1\] is missing"),
        ({"ids": "abc"}, "one text for each group"),
        ({"ids": ["a", "b"]}, "fewer than the 3 groups"),
        ({"ids": list("abcd")}, "more than the 3 groups"),
        ({"prior": jc.Flat()}, "needs ids"),
        ({"ids": IDS, "prior": jc.Flat()}, "Flat, which cannot stand among groups of Beta"),
        ({"ids": IDS, "prior": posteriors()}, "must be one distribution"),
        ({"covariate_names": ["x"]}, "needs a covariate model"),
    ],
)
def test_a_refused_save_leaves_the_old_file(path, options, message):
    path.write_text("old")
    with pytest.raises(jc.InputError, match=message):
        save(path, posteriors(), **options)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_other_refusals(path):
    with pytest.raises(TypeError, match="not Poisson"):
        save(path, jc.Poisson(1))
    with pytest.raises(jc.InputError, match="No such file"):
        load(path)
    save(path, posteriors(), ids=IDS)
    with pytest.raises(jc.InputError, match=r"ids\[1\] is new, but no prior"):
        load(path, ids=["7", "07"])
    with pytest.raises(jc.InputError, match=r"ids\[2\] is 'x', and so is ids\[0\]"):
        load(path, ids=["x", "7", "x"])
    with pytest.raises(jc.InputError, match=r"id\[1\] is 'a', and so is id\[0\]"):
        load(rewritten(path, path, id=["a", "a", "b"]), ids=["b"])
    with pytest.raises(jc.InputError, match="saved without ids"):
        load(V1 / "scalars.parquet", ids=["a"])
    pq.write_table(pa.table({"alpha": [1.0]}), path)
    with pytest.raises(jc.InputError, match="holds no saved prior"):
        load(path)


BETA = {"family": "Beta", "count": 1}


@pytest.mark.parametrize(
    ("name", "change", "columns", "message"),
    [
        ("posteriors", {"version": 2}, {}, "version 2, not 1; upgrade"),
        ("posteriors", {"structure": {"family": "os.system"}}, {}, "must be one of"),
        ("posteriors", {"structure": {"family": "Gamma"}}, {}, "no column shape"),
        ("posteriors", {"structure": {"family": "Dirichlet", "dimension": 10**12}}, {}, "50,000"),
        ("posteriors", {"structure": {"family": "LogScale", "base": BETA}}, {}, "Normal, Stud"),
        ("posteriors", {"batch_shape": [4]}, {}, "3 rows"),
        ("posteriors", {"batch_shape": "3"}, {}, "'batch_shape' must be"),
        ("posteriors", {}, {"alpha": [1.0, -1, 1]}, r"alpha\[1\] is -1.0, but must be positive"),
        ("posteriors", {}, {"alpha": [1.0, 1, None]}, r"alpha\[2\] is missing"),
        ("scalars", {}, {"component_1_log_weight": np.float32([0])}, "sum to 1"),
        ("scalars", {}, {"component_0_value": np.float32([0.5])}, "1 - value"),
        ("matrices", {}, {"scatter_root_1_0": np.float32([1])}, "upper triangular"),
        ("model", {"covariates": {"likelihood": "PoissonData"}}, {}, "conjugate family"),
    ],
)
def test_tampering_is_refused(path, name, change, columns, message):
    with pytest.raises(jc.InputError, match=f"saved.parquet cannot be loaded: .*{message}"):
        load(rewritten(V1 / f"{name}.parquet", path, change, **columns))


def test_damage_is_refused_or_harmless(path):
    whole = (V1 / "posteriors.parquet").read_bytes()
    expected = load(V1 / "posteriors.parquet", ids=[*IDS, "new"])
    for index in range(0, len(whole), 3):
        path.write_bytes(whole[:index])
        with pytest.raises(jc.InputError, match="cut short"):
            load(path)
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :])
        try:
            found = load(path, ids=[*IDS, "new"])
        except jc.InputError:
            continue
        assert_same(found, expected)


def test_a_file_keeps_its_mode_and_its_link(path):
    path.write_text("old")
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with whole_file(link) as draft:
        draft.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == (
        "new",
        0o600,
        True,
    )


def test_the_core_leaves_arrow_and_the_frames_unimported():
    code = "import sys, jaxconj; assert not {'pyarrow', 'pandas', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
