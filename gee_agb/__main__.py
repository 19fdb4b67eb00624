from gee_agb.cli.app import program

program()
