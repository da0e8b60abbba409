"""A request goes in, a response comes out. The exceptions of network libraries stop here."""
