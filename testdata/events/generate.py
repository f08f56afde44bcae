"""Writes the event files in this directory with other frameworks' own writers.

    python testdata/events/generate.py

It needs TensorFlow, Keras and TensorBoard. The Go tests know the values from the formulas below.
"""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.event_file_writer import EventFileWriter

HERE = Path(__file__).parent


def write_tf1(logdir: Path) -> None:
    """Merged summary ops with a graph and a session start, as under tf.estimator. The second session resumes."""
    v1 = tf.compat.v1
    for session_number, steps in enumerate([range(1, 6), range(3, 5)]):
        with tf.Graph().as_default() as graph, v1.Session() as session:
            x = v1.placeholder(tf.float32, [])
            v1.summary.scalar("loss", x + 10 * session_number)
            v1.summary.histogram("weights", x)
            merged = v1.summary.merge_all()
            with v1.summary.FileWriter(str(logdir), graph, filename_suffix=f".{session_number}") as writer:
                writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), steps[0])
                for step in steps:
                    writer.add_summary(session.run(merged, {x: step / 4}), step)


def write_tf2(logdir: Path) -> None:
    writer = tf.summary.create_file_writer(str(logdir))
    with writer.as_default():
        for step, value in enumerate([0.0, 0.1, np.nan, np.inf, -np.inf]):
            tf.summary.scalar("loss", value, step, description="Has metadata.")
        tf.summary.text("note", "not a scalar", 0)
        tf.summary.histogram("weights", [1.0], 0, buckets=1)
        tf.summary.write("no_plugin", 1.0, 0)
        metadata = tf.compat.v1.SummaryMetadata()
        metadata.plugin_data.plugin_name = "scalars"
        for step, dtype in enumerate([tf.float64, tf.float16, tf.bfloat16, tf.int8, tf.int32, tf.int64]):
            tf.summary.write("types", tf.constant(-3 - step, dtype), step, metadata)
    writer.close()


def write_keras(logdir: Path) -> None:
    """A model that predicts 0 and does not learn, so its loss is the square of the target."""
    keras = tf.keras
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    x = np.ones((4, 1))
    board = keras.callbacks.TensorBoard(str(logdir), write_graph=False)
    model.fit(x, 2 * x, validation_data=(x, 3 * x), epochs=2, callbacks=[board], verbose=0)


def write_pytorch(logdir: Path) -> None:
    """The writer and the messages that torch.utils.tensorboard uses, with steps that go back unannounced."""
    writer = EventFileWriter(str(logdir))
    for position, step in enumerate([0, 1, 2, 3, 2, 3, 4]):
        value = summary_pb2.Summary.Value(tag="loss", simple_value=position)
        writer.add_event(event_pb2.Event(wall_time=1e9 + position, step=step, summary={"value": [value]}))
    value = summary_pb2.Summary.Value(tag="new_style", tensor={"dtype": "DT_DOUBLE", "double_val": [0.5]})
    value.metadata.plugin_data.plugin_name = "scalars"
    for step in range(2):
        writer.add_event(event_pb2.Event(wall_time=1e9, step=step, summary={"value": [value]}))
        value.ClearField("metadata")  # tf.compat.v1's writer sends it only once
    writer.close()


def main() -> None:
    writers = {"tf1": write_tf1, "tf2": write_tf2, "keras": write_keras, "pytorch": write_pytorch}
    for name, write in writers.items():
        shutil.rmtree(HERE / name, ignore_errors=True)
        write(HERE / name)
        for number, file in enumerate(sorted((HERE / name).rglob("*tfevents*"))):
            file.rename(file.with_name(f"events.out.tfevents.{number}"))  # drops the host's name


if __name__ == "__main__":
    main()
