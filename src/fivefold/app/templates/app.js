// The app's script: uploads files, polls a job's progress, and sizes the report's frame.
{
  const every = (selector, use) => document.querySelectorAll(selector).forEach(use);
  const error = document.getElementById("error");
  const GONE = "The app gave no answer. See whether it is still running.";

  async function asked(address, method = "GET", body) {
    const response = await fetch(address, { method, body }).catch(() => { throw new Error(GONE); });
    if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? GONE);
    return response;
  }

  every(".drop", (form) => {
    const chooser = form.querySelector("[type=file]"), status = form.querySelector("[role=status]");
    const limits = status.textContent;

    async function send(files) {
      let upload;
      error.textContent = "";
      try {
        const large = files.find((file) => file.size > form.dataset.mostBytes);
        if (large) throw new Error(`${large.name} is too large. ${limits} Zip it, or drop in a part of it.`);
        ({ upload } = await (await asked("/uploads", "POST")).json());
        for (const file of files) {
          status.textContent = `Reading ${file.name}…`;
          await asked(`/uploads/${upload}?name=${encodeURIComponent(file.name)}`, "PUT", file);
        }
        if (!form.hasAttribute("action")) return location.assign(`/tables/${upload}`);
        form.elements.upload.value = upload;
        form.submit();
      } catch (failure) {
        [error.textContent, status.textContent] = [failure.message, limits];
        error.scrollIntoView({ block: "nearest" });
        if (upload) fetch(`/tables/${upload}/delete`, { method: "POST" }).catch(() => {});
      } finally {
        chooser.value = "";
      }
    }

    chooser.addEventListener("change", () => chooser.files.length && send([...chooser.files]));
    addEventListener("dragover", (event) => { event.preventDefault(); form.classList.add("over"); });
    addEventListener("dragleave", () => form.classList.remove("over"));
    addEventListener("drop", (event) => {
      event.preventDefault();
      form.classList.remove("over");
      if (event.dataTransfer.files.length) send([...event.dataTransfer.files]);
    });
  });

  every("[data-confirm]", (form) => form.addEventListener("submit", (event) => {
    if (!confirm(form.dataset.confirm)) event.preventDefault();
  }));

  every("[data-command]", (form) => form.addEventListener("change", async () => {
    const response = await asked(form.dataset.command, "POST", new URLSearchParams(new FormData(form))).catch(() => {});
    if (response) document.getElementById("command").textContent = await response.text();
  }));

  // The server escapes the HTML that is polled here, and sends none once the job has ended.
  every("[data-follow]", async (part) => {
    for (;;) {
      await new Promise((wake) => setTimeout(wake, 700));
      try {
        const now = await (await asked(part.dataset.follow)).text();
        if (!now) return location.replace(location.pathname);
        if (now !== part.innerHTML) part.innerHTML = now;
        error.textContent = "";
      } catch (failure) {
        error.textContent = failure.message;
      }
    }
  });

  every("iframe", (frame) => frame.addEventListener("load", () => {
    const { body } = frame.contentDocument;
    body.style.cssText = "padding: 0; max-width: none; display: flow-root";
    for (const twice of body.querySelectorAll(".kicker, h1, footer")) twice.remove();
    new ResizeObserver(() => { frame.style.height = `${body.offsetHeight + 1}px`; }).observe(body);
  }));
}
