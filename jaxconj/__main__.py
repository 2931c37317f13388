from jaxconj.cli.main import main

main()
