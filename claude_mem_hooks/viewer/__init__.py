"""`cmh ui`: a local page on top of `Memory`."""
