"""What follows from the declarations of parameters: the JSON Schema and the reference pages."""
