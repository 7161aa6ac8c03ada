"""The networks that judge a flow alone. Each maps scaled rows to a logit for each class."""
