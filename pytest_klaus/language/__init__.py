"""What a flow can say inside its values: templates, conditions, paths and regular expressions."""
