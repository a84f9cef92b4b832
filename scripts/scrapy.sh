# Gets Scrapy's own tests and its oldest supported release. Source it after .venv is made.

if [[ ! -d target/tools/scrapy-2.20.0 ]]; then
    .venv/bin/pip download --quiet --no-deps --no-binary scrapy --dest target/tools scrapy==2.20.0
    tar -xzf target/tools/scrapy-2.20.0.tar.gz -C target/tools
fi
# With the Twisted and w3lib of its day, since later ones dropped names that it imports.
[[ -d target/tools/scrapy-2.11 ]] ||
    .venv/bin/pip install --quiet --no-deps --target target/tools/scrapy-2.11 scrapy==2.11.2 twisted==24.3.0 w3lib==2.2.1
