from pathlib import Path

import lxml.html
import pytest
import xxhash

from crawlcache import InputError, SelectorCache, apply_selectors, dom_skeleton_hash

DOCS = ["/usr/share/doc/postgresql-doc-15/html", "/usr/share/doc/python3.11/html/tutorial"]
SHOP = """<ul><li class=item><a href="/1">Dune</a> <span class=price>$9</span>
<li class=item><a href="/2">Em<b>ma</b></a> <span class=price> $12 </span></ul>"""


def real_pages():
    paths = [path for folder in DOCS for path in sorted(Path(folder).glob("*.html"))[::12]]
    assert len(paths) > 50
    # lxml takes no string that declares an encoding.
    return [text[text.index("<!DOCTYPE") :] for text in map(Path.read_text, paths)]


def hash_by_lxml(html):
    def skeleton(element):
        inside = "".join(skeleton(child) for child in element if isinstance(child.tag, str))
        return f"<{element.tag}>{inside}</{element.tag}>"

    return xxhash.xxh64(skeleton(lxml.html.fromstring(html.strip() or "<html/>")).encode()).hexdigest()


def test_the_hash_is_lxmls():
    fragments = ["", " ", "text", "<p>a</p>", "<p>a</p><p>b</p>", "<b>a</b> b", "<title>t</title><p>a", SHOP]
    fragments += [
        "<DIV><!-- c --><br><img></DIV>",
        "<table><tr><td>1</td></tr></table>",
        "<svg><path/></svg>",
    ]
    for html in fragments + real_pages():
        assert dom_skeleton_hash(html) == hash_by_lxml(html), html[:300]
    assert dom_skeleton_hash("<div><!-- a --><p>b</p></div>") == dom_skeleton_hash("<div><p id=x>c</p></div>")


@pytest.mark.parametrize(
    "selector",
    [
        "title",
        "div > h2, h1",
        "table tr:nth-child(2) td",
        "a[href^='s'] code",
        "dt + dd",
        "//h2 | //h3",
        "(//p)[2]",
        "//a[contains(., 'Next')]",
        "//tr[last()]/td[1]",
    ],
)
def test_selectors_find_what_lxml_finds(selector):
    matches = 0
    for html in real_pages()[::3]:
        tree = lxml.html.fromstring(html)
        nodes = tree.xpath(selector) if selector.startswith(("/", "(")) else tree.cssselect(selector)
        expected = [
            text for node in nodes if (text := "".join(node.text_content().replace("\u200b", "").split()))
        ]
        assert ["".join(row["it"].split()) for row in apply_selectors(html, {"it": [selector]})] == expected
        matches += len(expected)
    assert matches


def test_fallbacks_and_rows():
    selectors = {"name": [".gone", "li a"], "price": ["//span[@class='price']"]}
    assert apply_selectors(SHOP, selectors) == [
        {"name": "Dune", "price": "$9"},
        {"name": "Emma", "price": "$12"},
    ]
    with pytest.raises(InputError, match="1 values for 2 rows"):
        apply_selectors(SHOP, selectors | {"bold": ["b"]})


def test_the_cache(tmp_path):
    path, key = tmp_path / "selectors.sqlite", "00ff:name:str_tags:list"
    cache = SelectorCache(path)
    cache.set("a.example:8080", key, {"name": ["h1", "//h2"], "broken": "h1", "mixed": ["a", 1]})
    cache.set("b.example", key, {"name": ["h3"]})
    cache.set("b.example", "other", {"name": ["h4"]})
    assert SelectorCache(str(path), 60).get("a.example:8080", key) == {"name": ["h1", "//h2"]}
    assert cache.get("a.example", key) is None
    assert SelectorCache(path, ttl_seconds=0).get("b.example", key) is None
    assert cache.stats() == {"entries": 3, "domains": 2, "path": str(path)}
    cache.invalidate("b.example", key)
    assert (cache.get("b.example", key), cache.get("b.example", "other")) == (None, {"name": ["h4"]})
    cache.clear("b.example")
    assert cache.stats()["entries"] == 1
    cache.clear()
    assert cache.stats()["entries"] == 0
