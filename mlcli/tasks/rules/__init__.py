"""Association rule mining, from reading transactions to the diagnosis."""
