// Opens the tab's address with the device's secret, after signing in if the address holds a ticket.
//
// The requests are synchronous, and the page is written into the parser's input. So nothing is painted in between, and
// the page loads as if it had come at once, with its scripts and its entry in the history.

{
  const FORM = `${device.base}/signin`;
  const isApi = "isApi" in document.currentScript.dataset;
  const failurePage = document.getElementById("not-loaded");
  document.querySelectorAll("template").forEach((each) => each.remove());

  const send = (method, address, body, isAsync) => new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, address, isAsync);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Error("The server cannot be reached."));
    request.send(body);
  });

  // A proxy's Permissions-Policy may forbid synchronous requests.
  const sendSync = (method, address, body) => send(method, address, body, false).catch(() => send(method, address, body, true));

  const isPage = (response) => response.getResponseHeader("Moorage-Page") !== null;

  function write(html) {
    document.write("<!doctype html>"); // After a wait this starts the document anew, without its listeners.
    signAddresses();
    document.write(html);
    document.close();
  }

  /** Writes in a page of Moorage's, which may be an error page, or goes on to a file. */
  function show(response, fragment = "") {
    if (isPage(response)) write(response.responseText);
    else if (response.status === 200) goToFile(response.responseURL + fragment);
    else throw new Error(`The server answered ${response.status}.`);
  }

  /** Navigates to a file's signed URL, so that its own headers apply and it cannot act as Moorage. */
  function goToFile(address) {
    const signed = device.sign(address);
    if (signed !== location.href) return location.replace(signed);
    // This very signature was refused. A server that had just started knows the device by now, so try once more.
    if (history.state === signed) throw new Error("The address was changed on its way to the server.");
    history.replaceState(signed, "");
    location.reload();
  }

  async function openPage(address) {
    const [secret, fragment] = [device.secret, location.hash];
    const response = await sendSync("GET", address);
    const { pathname, href } = new URL(response.responseURL);
    if (href !== location.href.split("#")[0]) history.replaceState(null, "", href);
    const isSignedOut = pathname === FORM && response.status === 200 && isPage(response);
    if (isSignedOut && device.secret === secret) device.secret = "";
    show(response, fragment);
  }

  async function load() {
    const next = location.pathname + location.search;
    const ticket = location.hash.match(/^#ticket=(.*)/)?.[1] ?? "";
    if (ticket || isApi) {
      const response = await sendSync("POST", `${FORM}/device`, new URLSearchParams({ ticket }));
      if (![201, 204, 401].includes(response.status)) return show(response);
      if (response.status === 201) device.secret = JSON.parse(response.responseText).secret;
      if (ticket) history.replaceState(null, "", location.origin + next);
      if (response.status === 401) return openPage(`${FORM}?${new URLSearchParams({ ...(ticket && { expired: 1 }), next })}`);
    }
    return isApi ? goToFile(location.href) : openPage(location.href);
  }

  load().catch(({ name, message }) => {
    const isStorage = ["SecurityError", "QuotaExceededError"].includes(name);
    failurePage.content.querySelector("p").textContent = isStorage ? "This site’s storage is blocked or full." : message;
    write(failurePage.innerHTML);
  });
}
