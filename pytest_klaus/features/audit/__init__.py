"""klaus history audit: finds credentials that history holds unmasked."""
