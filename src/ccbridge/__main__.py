import sys


def main() -> None:
    # Claude runs the status line and the hook with every message, so they do not wait for click to load.
    if sys.argv[1:2] == ["hud"] and not {"-h", "--help"} & set(sys.argv):
        from ccbridge.statusline import show

        show(sys.argv[2:])
        return
    if sys.argv[1:2] == ["hook"]:  # whatever follows: click's usage error would exit with 2, and block a prompt
        from ccbridge.plan_gate.hook import respond

        respond(sys.argv[2:])
        return

    import atexit
    import gc

    from ccbridge.system.platform import print_any_text

    print_any_text()
    # Start-up makes many objects and no garbage; at the default threshold, collecting is a tenth of it.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # nor is there any point in collecting on the way out
    if sys.argv[1:2] == ["mcp"] and not sys.stdin.isatty() and not {"-h", "--help"} & set(sys.argv):
        try:
            import ccbridge.cli.live  # noqa: F401
        except Exception as error:  # noqa: BLE001 - a host says nothing of a server that dies
            import asyncio

            from ccbridge.server.rescue import explain_forever

            asyncio.run(explain_forever(error))
            return
    from ccbridge.cli.main import COMPLETE_VARIABLE, ccb

    ccb(prog_name="ccb", complete_var=COMPLETE_VARIABLE)


if __name__ == "__main__":
    main()
