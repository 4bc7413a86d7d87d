"""One module per framework, holding that framework's quirks. `common` has what they share."""
