import sys


def main() -> None:
    # Claude runs the status line and the hook with every message, so they do not wait for click to load.
    if sys.argv[1:2] == ["hud"] and not {"-h", "--help"} & set(sys.argv):
        from ccbridge.statusline import show

        show(sys.argv[2:])
        return
    if sys.argv[1:] == ["hook"]:
        from ccbridge.hosts.hook import respond

        respond()
        return

    from ccbridge.cli.main import ccb

    ccb(prog_name="ccb")


if __name__ == "__main__":
    main()
