"""Times a scan's round trip through the node and through a plain relay, alternately."""

import argparse
import multiprocessing
import time
from statistics import median

import numpy as np
import rclpy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2

from client import XYZI, Client, to_message, values

TURNS = 200
PERIOD_SECONDS = 0.1


def relay() -> None:
    """Republishes each cloud without decoding it."""
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("relay")
    publisher = node.create_publisher(PointCloud2, "/relay/out", 5)
    node.create_subscription(PointCloud2, "/relay/in", publisher.publish, 5, raw=True)
    rclpy.spin(node)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", help="a KITTI .bin file")
    parser.add_argument("node", nargs="+", help="the node's command line")
    arguments = parser.parse_args()
    points = np.fromfile(arguments.scan, XYZI)
    multiprocessing.get_context("spawn").Process(target=relay, daemon=True).start()

    rclpy.init()
    client = Client(arguments.node, "/sparseg", outputs=("labeled",))
    client.listen("/relay/out", PointCloud2, "relayed")
    times: dict[str, list[float]] = {"relayed": [], "labeled": [], "labelling": []}
    try:
        drivers = {"relayed": client.connect("/relay/in"), "labeled": client.connect()}
        for turn in range(TURNS):
            cloud = to_message(points, 1 + turn)
            for name, driver in drivers.items():
                began = time.perf_counter()
                driver.publish(cloud)
                client.reply_to(cloud, name)
                times[name].append(1e3 * (time.perf_counter() - began))
                client.spin(PERIOD_SECONDS)
                client.heard[name].clear()
            times["labelling"].append(float(values(client.reply_to(cloud, "timing"))["total_ms"]))
    finally:
        client.stop()
    bare, whole, labelling = (np.array(samples) for samples in times.values())
    print(f"Medians of {TURNS} round trips with {len(points)} points, in ms:")
    for name, samples in {
        "through the relay": bare,
        "through the node": whole,
        "of which labelling": labelling,
        "what the node adds": whole - labelling - bare,
    }.items():
        print(f"{name:<20}{median(samples):6.1f}")


if __name__ == "__main__":
    main()
