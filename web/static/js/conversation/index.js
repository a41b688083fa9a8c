// Loads the scripts of the conversation.

import "../commands.js";
import "./announce.js";
import "./children.js";
import "./clock.js";
import "./copy.js";
import "./editing.js";
import "./focus.js";
import "./forms.js";
import "./loading.js";
import "./form-drafts.js";
