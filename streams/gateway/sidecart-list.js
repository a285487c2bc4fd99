// <sidecart-list>: shows one placement's list on a shop's page, and reports its impressions and clicks.
// docs/component.md describes its attributes and events.
//
// This is a classic script, so that any site can load it without CORS. The block keeps its names out of the page's.
// The catalogue's text reaches the page only as text nodes, and its URLs only if they are http or https.
{
  const GATEWAY = new URL(".", document.currentScript.src); // The script is served beside the operations, in /v1/.
  const BATCH_LISTS = 50; // The gateway's limit.
  const PATIENCE_MS = 10_000;

  const styles = new CSSStyleSheet();
  styles.replaceSync(`
    :host { display: block; }
    :host([hidden]) { display: none; }
    ul {
      display: grid; gap: 1em; margin: 0; padding: 0; list-style: none;
      grid-template-columns: repeat(auto-fill, minmax(min(var(--sidecart-item-width, 9em), 100%), 1fr));
    }
    a, button {
      display: flex; flex-direction: column; gap: 0.3em; width: 100%; padding: 0; border: 0; background: none;
      color: inherit; font: inherit; text-align: start; text-decoration: none; overflow-wrap: anywhere; cursor: pointer;
    }
    :is(a, button):hover [part="title"] { text-decoration: underline; }
    img { width: 100%; aspect-ratio: 1; object-fit: contain; }
    [part="price"] { font-weight: bold; }
  `);

  const element = (tag, part, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), { part }, properties);
    made.append(...children.filter(Boolean));
    return made;
  };

  const webAddress = (text) => {
    if (!text || !URL.canParse(text, document.baseURI)) return null;
    const url = new URL(text, document.baseURI);
    return ["http:", "https:"].includes(url.protocol) ? url.href : null;
  };

  const post = async (path, token, body, options) => {
    const response = await fetch(new URL(path, GATEWAY), {
      method: "POST",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
      ...options,
    });
    const answer = await response.json();
    if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
    return answer;
  };

  // The lists that a page asks for at the same moment go to the gateway as one request.
  let waiting = [];

  const askForList = (request, token, distinct) =>
    new Promise((resolve, reject) => {
      if (waiting.push({ request, token, distinct, resolve, reject }) === 1) setTimeout(sendWaiting);
    });

  const sendWaiting = () => {
    while (waiting.length) {
      const [{ token, distinct }] = waiting;
      const batch = waiting.filter((ask) => ask.token === token && ask.distinct === distinct).slice(0, BATCH_LISTS);
      waiting = waiting.filter((ask) => !batch.includes(ask));
      send(batch, token, distinct);
    }
  };

  const send = async (batch, token, distinct) => {
    try {
      const { lists } = await post("recommendations/batch", token, { requests: batch.map((ask) => ask.request), distinct });
      batch.forEach((ask, index) => ask.resolve(lists[index]));
    } catch (error) {
      // One bad request, such as for a deleted placement, fails its whole batch. It must not empty the other lists.
      if (error.status === 400 && batch.length > 1) batch.forEach((ask) => send([ask], token, distinct));
      else batch.forEach((ask) => ask.reject(error));
    }
  };

  class SidecartList extends HTMLElement {
    static observedAttributes = [
      "token", "user-id", "placement", "item-id", "cart", "exclude", "intent", "count", "distinct", "currency",
    ];

    #root = this.attachShadow({ mode: "open" });
    #observer = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && this.#reportImpression());
    #loads = 0;
    #shown = null; // The list on the page, the token that it came with, and whether its impression has been sent.

    constructor() {
      super();
      this.#root.adoptedStyleSheets = [styles];
    }

    connectedCallback() {
      this.refresh();
    }

    disconnectedCallback() {
      this.#loads++;
      this.#observer.disconnect();
    }

    attributeChangedCallback(_, before, now) {
      if (before !== now && this.isConnected) this.refresh();
    }

    // Asks for the list again. Of several calls in a row, as when attributes are set, only the last has any effect.
    async refresh() {
      const load = ++this.#loads;
      await Promise.resolve();
      if (load !== this.#loads) return;
      try {
        const token = this.getAttribute("token");
        const list = await askForList(this.#request(), token, this.hasAttribute("distinct"));
        if (load === this.#loads) this.#show(list, token);
      } catch (error) {
        if (load !== this.#loads) return;
        this.#shown = null;
        this.#draw([]);
        this.#fail(error);
      }
    }

    #request() {
      const text = (name) => this.getAttribute(name) || undefined;
      const json = (name) => text(name) && JSON.parse(text(name));
      return {
        user_id: text("user-id"),
        placement: text("placement"),
        item_id: text("item-id"),
        cart: json("cart"),
        exclude: json("exclude"),
        intent: text("intent"),
        count: json("count"),
        details: true,
      };
    }

    #show(list, token) {
      this.#shown = { list, token, seen: this.#shown?.list.rec_id === list.rec_id && this.#shown.seen };
      this.#draw(list.items.map((item) => this.#card(item, list.rec_id)));
      this.#emit("sidecart-load", { list });
      // An empty list is reported too, at the point where a full one would be seen, so that an experiment counts the
      // shoppers of its holdout as it counts the others. If the page has hidden it, that point will never come.
      this.#observer.disconnect();
      this.#observer.observe(this);
      if (!list.items.length && !this.getClientRects().length) this.#reportImpression();
    }

    // The element's own children, such as a heading, appear only with a list.
    #draw(cards) {
      this.toggleAttribute("empty", !cards.length);
      const parts = cards.length ? [document.createElement("slot"), element("ul", "list", {}, ...cards)] : [];
      this.#root.replaceChildren(...parts);
    }

    #card(item, recId) {
      const [href, src] = [webAddress(item.url), webAddress(item.image_url)];
      const link = element(
        href ? "a" : "button",
        "link",
        href ? { href } : { type: "button" },
        src && element("img", "image", { loading: "lazy", alt: "", src }),
        element("span", "title", {}, item.title || item.item_id),
        item.price !== null && element("span", "price", {}, this.#price(item.price)),
      );
      link.addEventListener("click", (event) => {
        this.#reportClick(item);
        if (!this.#emit("sidecart-select", { item, recId })) event.preventDefault();
      });
      link.addEventListener("auxclick", (event) => href && event.button === 1 && this.#reportClick(item));
      return element("li", "item", {}, link);
    }

    #price(amount) {
      const currency = this.getAttribute("currency");
      const options = currency ? { style: "currency", currency } : { minimumFractionDigits: 2 };
      // Pages often have a `lang` such as "en_US", which Intl refuses.
      return amount.toLocaleString(this.closest("[lang]")?.lang.replaceAll("_", "-") || undefined, options);
    }

    #reportImpression() {
      if (!this.#shown || this.#shown.seen) return;
      this.#shown.seen = true;
      this.#report({ type: "impression" });
    }

    #reportClick(item) {
      this.#reportImpression();
      this.#report({ type: "view", item_id: item.item_id });
    }

    // `keepalive` lets the request outlive the page, which a click is about to leave.
    #report(event) {
      const { list: { user_id, rec_id }, token } = this.#shown;
      if (!user_id) return; // A stranger's list has nobody to report for.
      post("events", token, { ...event, user_id, rec_id }, { keepalive: true }).catch((error) => this.#fail(error));
    }

    #fail(error) {
      console.warn(`<sidecart-list>: ${error.message}`);
      this.#emit("sidecart-error", { message: error.message, status: error.status });
    }

    #emit(type, detail) {
      return this.dispatchEvent(new CustomEvent(type, { detail, bubbles: true, composed: true, cancelable: true }));
    }
  }

  if (!customElements.get("sidecart-list")) customElements.define("sidecart-list", SidecartList);
}
