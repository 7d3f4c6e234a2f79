from kustos.cli.main import main

main()
