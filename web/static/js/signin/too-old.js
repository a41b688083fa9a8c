// Stops a browser that lacks what the page needs, with a message. Any browser must be able to run this file.

// The first is the newest need in Safari and Chrome, and the second in Firefox.
if (!(window.CSS && CSS.supports("color", "light-dark(red, red)") && CSS.supports("content", '"text" / "label"'))) {
  document.write(document.getElementById("too-old").innerHTML + "<!--"); // The scripts that follow become a comment.
}
