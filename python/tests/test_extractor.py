import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest
from origin import Answer, closed_port
from pydantic import BaseModel, Field, HttpUrl

import crawlcache
from crawlcache import Extractor, InputError, Llm, LlmError, NoSelectors, SelectorSets, SettingError

SCHEMA = {"title": str, "price": float, "tags": list[str]}


def page(n):
    return f"https://shop.example/{n}", (
        f"<div class=book><h1>Café n{n}</h1><p class=price>1.{n:03},50 €</p><ul class=tags><li>t{n}<li>new</ul>"
        f"<p><b>Published:</b> {n} May 2020</p><a class=cover href=/covers/{n}.png>cover</a></div>"
    )


def record(n):
    return {"title": f"Café n{n}", "price": 1000.5 + n, "tags": [f"t{n}", "new"]}


def oracle(question):
    return record(int(question.url.rsplit("/")[-1]))


@pytest.fixture
def taught(tmp_path):
    extractor = Extractor(tmp_path, SCHEMA)
    extractor.learn(*page(1), record(1))
    return extractor


def test_one_example_serves_later_runs(taught, tmp_path):
    url, html = page(2)
    for extractor in [Extractor(tmp_path, SCHEMA), pickle.loads(pickle.dumps(taught))]:
        assert extractor.extract(url, html) == extractor.extract(url, html.encode()) == [record(2)]
    with pytest.raises(NoSelectors, match="another template"):
        taught.extract(url, "<h1>Access denied</h1>")
    assert taught.stats() == {"pages": 1, "records": 0, "refusals": 1, "llm_calls": 0, "llm_calls_saved": 0}


def test_values_have_the_types_of_the_schema():
    extractor = Extractor(
        "memory:", {"price": Decimal, "published": date, "cover": "url", "stock": int | None}
    )
    extractor.learn(
        *page(1), {"price": Decimal("1001.50"), "published": date(2020, 5, 1), "cover": "/covers/1.png"}
    )
    cover = "https://shop.example/covers/2.png"
    [found] = extractor.extract(*page(2))
    assert found == {"price": Decimal("1002.5"), "published": date(2020, 5, 2), "cover": cover, "stock": None}
    assert isinstance(found["price"], Decimal)


def test_a_pydantic_model_gives_instances_and_validates():
    class Book(BaseModel):
        name: str = Field(alias="title")
        price: Decimal = Field(lt=1005)
        cover: HttpUrl
        stock: int = 7

    def book(n):
        return Book(title=f"Café n{n}", price=1000.5 + n, cover=f"https://shop.example/covers/{n}.png")

    extractor = Extractor("memory:", Book)
    extractor.learn(*page(1), book(1))
    assert extractor.extract(*page(2)) == [book(2)]
    with pytest.raises(NoSelectors, match="less than 1005"):
        extractor.extract(*page(9))


def test_a_gap_in_a_list_shifts_nothing():
    def listing(rows):
        cards = (
            f"<li class=card><h3>{name}</h3>{f'<i class=price>${price}</i>' * bool(price)}"
            for name, price in rows
        )
        return "https://shop.example/", f"<ul id=results>{''.join(cards)}</ul>"

    extractor = Extractor("memory:", {"name": str, "price": int})
    extractor.learn(
        *listing([("Ash", 1), ("Elm", 2), ("Oak", 3)]),
        [{"name": "Ash", "price": 1}, {"name": "Elm", "price": 2}],
    )
    rows = [("Fir", 4), ("Yew", None), ("Box", 6)]
    assert [tuple(each.values()) for each in extractor.extract(*listing(rows))] == rows


@pytest.mark.parametrize(
    "schema", [{}, {"a": dict}, {"a": list}, {"a": list[list[str]]}, {"a": int | str}, {"a": 3}, ["a"]]
)
def test_a_bad_schema(schema):
    with pytest.raises(InputError, match="invalid schema"):
        Extractor("memory:", schema)


def test_bad_input_stores_nothing():
    extractor = Extractor("memory:", SCHEMA, max_html_size="100kB")
    for arguments, message in [
        ((*page(1), record(1) | {"title": "Cafe m1"}), 'field "title".*nearest text is "Café n1"'),
        ((*page(1), {"titel": "Café n1"}), "no field"),
        ((*page(1), {"price": float("nan")}), "records"),
        (("shop", page(1)[1], record(1)), "url"),
        ((page(1)[0], None, record(1)), "html"),
        ((page(1)[0], "<div>" * 600, record(1)), "512 deep"),
        ((page(1)[0], "x" * 200_000, record(1)), "larger than"),
    ]:
        with pytest.raises(InputError, match=message):
            extractor.learn(*arguments)
    assert SelectorSets(extractor.cache).list() == []
    for options in [{"budget": -1}, {"llm": "gpt"}, {"synthesize": 3}, {"ttl": "soon"}]:
        with pytest.raises(SettingError, match=next(iter(options))):
            Extractor("memory:", SCHEMA, **options)


def test_threads_share_one_call():
    extractor = Extractor("memory:", SCHEMA, synthesize=oracle)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: extractor.extract(*page(n)), range(1, 25)))
    assert found == [[record(n)] for n in range(1, 25)]
    assert extractor.stats()["llm_calls"] == 1


def test_the_functions_exception_reaches_the_caller():
    replies = [lambda question: 1 / 0, lambda question: json.dumps(oracle(question))]
    extractor = Extractor("memory:", SCHEMA, synthesize=lambda question: replies.pop(0)(question))
    with pytest.raises(ZeroDivisionError):
        extractor.extract(*page(1))
    assert extractor.extract(*page(1)) == [record(1)]


def test_an_llm(origin):
    def completion(records):
        return Answer(json.dumps({"choices": [{"message": {"content": json.dumps({"records": records})}}]}))

    origin.script(completion([record(77)]), completion([record(2)]))
    extractor = Extractor("memory:", SCHEMA, llm=Llm(origin("/v1"), "small", api_key="k"))
    with pytest.raises(LlmError, match="not on the page"):
        extractor.extract(*page(1))
    assert [extractor.extract(*page(n)) for n in (2, 3)] == [[record(2)], [record(3)]]
    assert origin.seen[0].headers["Authorization"] == "Bearer k"
    assert origin.take() == ["POST /v1/chat/completions"] * 2
    with pytest.raises(LlmError, match="did not answer"):
        Extractor("memory:", SCHEMA, llm=Llm(f"http://127.0.0.1:{closed_port()}", "m")).extract(*page(1))


def test_sets_are_listed_edited_and_removed(taught, tmp_path):
    sets = SelectorSets(tmp_path)
    [stored] = sets
    assert (stored.site, stored.examples, stored.schema["tags"]) == ("shop.example", 1, "list[string]")
    with pytest.raises(InputError, match="invalid selector"):
        sets.edit(stored.id, {"fields": stored.set["fields"] | {"title": "h1 >"}})
    sets.edit(stored.id, {"fields": stored.set["fields"] | {"title": "h1 | after('Café')"}})
    assert taught.extract(*page(2))[0]["title"] == "n2"
    sets.remove(stored.id)
    with pytest.raises(NoSelectors):
        taught.extract(*page(2))
    taught.learn(*page(1), record(1))
    assert (sets.clear("other.example"), sets.clear("shop.example"), sets.list()) == (0, 1, [])


def test_an_expired_set_is_not_used(taught):
    with pytest.raises(NoSelectors, match="expired"):
        crawlcache.Extractor(taught.cache, SCHEMA, ttl=1e-6).extract(*page(2))
