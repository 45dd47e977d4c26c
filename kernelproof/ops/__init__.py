"""The ops: their parameters, validity rules and output shapes. One module an op."""
