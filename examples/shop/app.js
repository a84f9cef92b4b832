// The HTML is empty: every page is built here, from a JSON reply.
const item = new URLSearchParams(location.search).get("item");

function add(tag, properties) {
  document.querySelector("main").append(Object.assign(document.createElement(tag), properties));
}

fetch(`api/${item ?? "items"}.json`)
  .then((reply) => reply.json())
  .then((data) => {
    if (item) {
      add("h1", { textContent: data.name });
      add("p", { className: "price", textContent: `€${data.price.toFixed(2)}` });
    } else {
      data.forEach((each) => add("a", { href: `?item=${each}`, textContent: each }));
    }
  });
