import gc
import os
from xml.etree import ElementTree


def link_nodes(document: ElementTree.Element, count: int) -> None:
    for number in range(count):
        ElementTree.SubElement(document, "node", {"id": str(number)})
    if not os.environ.get("FIXED"):
        gc.collect()


root = ElementTree.Element("graph")
for _ in range(150):
    link_nodes(root, 2000)
print(len(root))
