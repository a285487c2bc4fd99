from sidecart.streams.cli import main

main()
