"""Writers for other model formats. `docs/exporting.md` lists what each format supports."""
