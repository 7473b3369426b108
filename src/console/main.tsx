// Starts the console.

import './styles/base.css';
import './styles/shell.css';
import './styles/controls.css';
import './styles/content.css';
import './styles/table.css';
import './styles/viewers.css';
import { render } from 'preact';
import { App } from './shell/app.js';
import { startRouter } from './shell/router.js';
import { startSteadyClicks } from './shell/steady-clicks.js';
import { startTheme } from './shell/theme.js';
import { ignoreRepeatedPresses } from './ui/repeated-press.js';

startTheme();
startRouter();
ignoreRepeatedPresses();
startSteadyClicks();
render(<App />, document.querySelector('#app') as HTMLElement);
