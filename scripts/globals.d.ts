// What a page has besides the browser's own names. plotly.js is embedded before our script.
declare const Plotly: any;
