# Gets the tools that write and replay the caches and archives of the tests. Source it after .venv is made.

install_packages chromium python3-gdbm time
# In a folder of its own, since it pins old releases of what Scrapy needs.
[[ -d target/tools/pywb ]] || .venv/bin/pip install --quiet --target target/tools/pywb pywb==2.10.0 setuptools==79.0.1
