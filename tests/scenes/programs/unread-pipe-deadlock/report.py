import subprocess

child = subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE)
child.wait()
print(len(child.communicate()[0]))
