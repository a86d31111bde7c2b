"""Scripted models behind the real CLIs, for `ccb demo` and the tests."""
