// Text from users and bots enters the page only through textContent.
const $ = (selector, root = document) => root.querySelector(selector);

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function onSubmit(form, action) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    $("button", form).disabled = true;
    $("#error").textContent = "";
    try {
      await action(Object.fromEntries(new FormData(form)));
    } catch (error) {
      $("#error").textContent = `Not sent: ${error.message}`;
    }
    $("button", form).disabled = false;
  });
}

function addScales(root, required) {
  for (const scale of root.querySelectorAll("fieldset[data-name]")) {
    for (const value of [1, 2, 3, 4, 5]) {
      const label = add(scale, "label");
      add(label, "input", { type: "radio", name: scale.dataset.name, value, required });
      label.append(` ${value}`);
    }
  }
}

function show(role, text) {
  const item = add($("#messages"), "li", { className: role });
  add(item, "p", { className: "text", dir: "auto", textContent: text });
  return item;
}

function showReply({ chat, turn, text, plan, dropped }) {
  const item = show("assistant", text);
  item.append($("#notes").content.cloneNode(true));
  const { strategy, ...rest } = plan;
  $(".why summary", item).textContent =
    `Strategy: ${strategy}. Candidates dropped: ${dropped.length}.`;
  for (const [name, value] of Object.entries(rest)) {
    add($(".why ul", item), "li", { textContent: `The ${name}: ${value}` });
  }
  for (const { text, why } of dropped) {
    add($(".why ul", item), "li", { textContent: `“${text}” ${why}.` });
  }
  addScales(item, false);
  onSubmit($("form", item), async ({ rating, ...notes }) => {
    $("output", item).textContent = "";
    await post("rate", { chat, turn, rating: rating ? Number(rating) : null, ...notes });
    $("output", item).textContent = "Saved.";
  });
}

function startChat() {
  const form = $("#say");
  let chat = null;
  $("#about-chat").hidden = form.hidden = false;
  form.text.focus();
  onSubmit(form, async ({ text }) => {
    const own = show("user", text);
    form.reset();
    try {
      const reply = await post("say", { chat, text });
      chat = reply.chat;
      showReply(reply);
    } catch (error) {
      own.remove();
      form.text.value ||= text;
      throw error;
    }
    scrollTo(0, document.body.scrollHeight);
  });
}

async function startStudy() {
  const form = $("#compare");
  const bytes = [...crypto.getRandomValues(new Uint8Array(8))];
  const rater = (localStorage.rater ??= bytes.map((b) => b.toString(16).padStart(2, "0")).join(""));
  let shown;

  async function next(rating) {
    shown = await post("item", { rater, ...rating });
    $("#messages").replaceChildren();
    $("#left").textContent = shown.left ? `Left to rate: ${shown.left}.` : "That is all. Thank you.";
    form.reset();
    form.hidden = !shown.left;
    for (const { role, content } of shown.context ?? []) show(role, content);
    form.querySelectorAll(".text").forEach((p, index) => (p.textContent = shown.replies?.[index]));
  }

  document.title = $("#about-study h1").textContent;
  $("#about-study").hidden = false;
  addScales(form, true);
  onSubmit(form, ({ first, second, choice }) =>
    next({
      item: shown.item,
      first: Number(first),
      second: Number(second),
      choice: choice ? Number(choice) : null,
    }),
  );
  await next({});
}

fetch("mode")
  .then((response) => response.json())
  .then(({ study }) => (study ? startStudy() : startChat()))
  .catch((error) => ($("#error").textContent = error.message));
