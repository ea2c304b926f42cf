"""One fitted pipeline from a table's columns to numbers, for every job.

Its steps come in this order:

1. `roles` says which columns are the features, the id, the label and the weight.
2. `cells` reads each feature column as numbers, categories or text.
3. The `Encoder` fills and flags gaps, gives each category a feature, and turns text into tf-idf.
4. The `Scaler` transforms, shifts and scales the features.

`read_dataset` fits the first three steps to its input. A job then fits the scaler that suits its method, and its
model saves the whole as a `Pipeline`, by which later rows are read in the same way.

Nothing is imported here, so that a job loads only the steps that it uses.
"""
