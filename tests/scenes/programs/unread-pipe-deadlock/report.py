import os
import subprocess

child = subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE)
if "FIXED" not in os.environ:
    child.wait()
print(len(child.communicate()[0]))
