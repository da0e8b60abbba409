"""Reports of a run: JUnit, TAP, HTML and GitHub."""
