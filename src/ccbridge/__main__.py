def main() -> None:
    from ccbridge.cli.main import ccb

    ccb(prog_name="ccb")


if __name__ == "__main__":
    main()
