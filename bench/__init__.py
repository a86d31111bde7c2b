"""`make bench`: every interface against its floor, in one run, with scripted models."""
