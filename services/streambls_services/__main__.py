from streambls_services.cli import main

main()
