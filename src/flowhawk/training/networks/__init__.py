"""The networks that classify a flow alone. Each maps scaled rows to a logit for each class."""
