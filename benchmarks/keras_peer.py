"""Henry's network in Keras, timed at one setting. `suites/training.py` runs it in Keras's own environment."""

import json
import os
import sys
import time

import numpy as np

# On one core, XLA starts no pool of threads to spin; this is Keras's best in CPU time.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import keras  # noqa: E402

rows_file, batch_size, unroll, compiled = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "1", sys.argv[4] == "1"
with np.load(rows_file) as arrays:
    rows, labels = arrays["rows"][:, :, None], arrays["labels"]

gru = keras.layers.GRU(64, activation="relu", reset_after=False, unroll=unroll)
network = keras.Sequential(
    [
        keras.Input(rows.shape[1:]),
        *(keras.layers.Conv1D(32, 1, activation="relu") for _ in range(3)),
        keras.layers.Bidirectional(gru),
        keras.layers.Dense(int(labels.max()) + 1, activation="softmax"),
    ]
)
network.compile(keras.optimizers.Adagrad(0.01), "sparse_categorical_crossentropy", jit_compile=compiled)

rates = {}
for name, work in {
    "train": lambda count: network.fit(rows[:count], labels[:count], batch_size=batch_size, verbose=0),
    "predict": lambda count: network.predict(rows[:count], batch_size=batch_size, verbose=0),
}.items():
    work(2 * batch_size)  # Compiling is not timed.
    start = time.process_time()
    work(len(rows))
    rates[name] = len(rows) / (time.process_time() - start)
print(json.dumps(rates | {"parameters": network.count_params(), "version": keras.__version__}))
