"""The parts of a request, made from templates."""
