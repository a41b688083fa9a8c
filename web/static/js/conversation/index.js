// The conversation: what it needs beyond the HTML that the server sends.

import "../commands.js";
import "./announce.js";
import "./clock.js";
import "./copy.js";
import "./forms.js";
import "./loading.js";
