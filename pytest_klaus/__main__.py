from pytest_klaus.cli.main import main

main()
