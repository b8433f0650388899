from pgdrill.cli.main import main

main()
