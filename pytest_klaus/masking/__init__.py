"""All secrecy: what is a credential, the secrets of a run, and replacing them with the mask."""
