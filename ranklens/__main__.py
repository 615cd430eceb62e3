from ranklens.cli.main import main

main()
