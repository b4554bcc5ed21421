// Choose a photograph, drag a box, and see what the model makes of it.

import { onnxModel, TextReader } from "./text-reader.js";

const MAX_CROP_PIXELS = 4e6; // a larger crop is shrunk first: iOS limits a canvas, and the model needs far fewer
const MIN_DRAG_PIXELS = 4; // on the screen; less is a tap
const ROUND_MS = 100; // browsers round their clocks to as much as 1 ms, so a latency is a mean over this long
const TIMING_MS = 4000; // WebAssembly gets several times faster in its first seconds, as the browser compiles it
const WHOLE = { left: 0, top: 0, width: 1, height: 1 }; // a box is in shares of the photograph

const element = (id) => document.getElementById(id);
const [photo, stage] = [element("photo"), element("stage")];
let loading, shownBox, dragStart;

function showMessage(text, isError = false) {
  Object.assign(element("message"), { textContent: text, hidden: false, className: isError ? "error" : "" });
  element("result").hidden = true;
}

async function loadReader() {
  try {
    const [ort, response] = await Promise.all([import("./ort.wasm.bundle.min.mjs"), fetch("model.onnx")]);
    if (!response.ok) throw new Error("the server has none. Run `make`, then load this page again.");
    ort.env.wasm.numThreads = 1;
    return new TextReader(await onnxModel(ort, await response.arrayBuffer()));
  } catch (error) {
    throw new Error(`The model could not be loaded: ${error.message}`);
  }
}

function cropOf(box) {
  const [left, top] = [Math.round(box.left * photo.naturalWidth), Math.round(box.top * photo.naturalHeight)];
  const [width, height] = [Math.ceil(box.width * photo.naturalWidth), Math.ceil(box.height * photo.naturalHeight)];
  const scale = Math.min(1, Math.sqrt(MAX_CROP_PIXELS / (width * height)));
  const canvas = new OffscreenCanvas(Math.ceil(scale * width), Math.ceil(scale * height));
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(photo, left, top, width, height, 0, 0, canvas.width, canvas.height);
  return context.getImageData(0, 0, canvas.width, canvas.height);
}

/** Lays windows of 3 x height x width over each other, as they lie in the line. */
function drawWindows(canvas, windows, width, height, stride) {
  Object.assign(canvas, { width: width + stride * (windows.length - 1), height });
  windows.forEach((values, index) => {
    const image = new ImageData(width, height);
    image.data.set(image.data.map((_, i) => (i % 4 === 3 ? 255 : 255 * values[(i % 4) * width * height + (i >> 2)])));
    const seam = index > 0 ? Math.floor((width - stride) / 2) : 0;
    canvas.getContext("2d").putImageData(image, index * stride, 0, seam, 0, width - seam, height);
  });
}

function showPictures(reader, windows, sharpened) {
  drawWindows(element("crop"), windows, reader.width, reader.height, reader.stride);
  element("sr").parentElement.hidden = !sharpened[0];
  if (!sharpened[0]) return;
  const [, , height, width] = sharpened[0].dims;
  drawWindows(element("sr"), sharpened.map((sr) => sr.data), width, height, (reader.stride * width) / reader.width);
}

/** Shows the fastest round so far, until the time is up or the user goes on. */
async function showLatency(reader, crop, box) {
  let fastestMs = Infinity;
  for (const end = performance.now() + TIMING_MS; box === shownBox && performance.now() < end; ) {
    const start = performance.now();
    let runs = 0;
    for (; performance.now() - start < ROUND_MS; runs++) await reader.read(crop);
    fastestMs = Math.min(fastestMs, (performance.now() - start) / runs);
    element("latency").textContent = `${fastestMs.toFixed(1)} ms`;
    await new Promise((resume) => setTimeout(resume, ROUND_MS)); // lets the page draw, and take a new box
  }
}

async function read(box) {
  showBox(box);
  try {
    const reader = await (loading ??= loadReader());
    if (box !== shownBox) return; // the user went on while the model loaded
    const crop = cropOf(box);
    const [windows, outputs] = [reader.windows(crop), []];
    for (const window of windows) outputs.push(await reader.model.outputs(window, reader.width, reader.height));
    const { text, confidence } = reader.decode(outputs.map(({ logits }) => logits.data));
    showPictures(reader, windows, outputs.map(({ sr }) => sr));
    element("text").textContent = text;
    element("confidence").textContent = `${Math.floor(100 * confidence)}%`;
    element("method").textContent =
      `The latency is from ${crop.width}×${crop.height} pixels to the text, in ${windows.length} ` +
      `window${windows.length > 1 ? "s" : ""}: the best mean over a tenth of a second. It is the ` +
      `${reader.model.metadata.precision} model on one thread of WebAssembly, not a native runtime's figure.`;
    [element("message").hidden, element("result").hidden] = [true, false];
    await showLatency(reader, crop, box);
  } catch (error) {
    showMessage(error.message, true);
  }
}

function showBox(box) {
  shownBox = box;
  element("box").hidden = !box;
  for (const [side, share] of Object.entries(box ?? {})) element("box").style[side] = `${100 * share}%`;
}

function pointOf(event) {
  const { left, top, width, height } = photo.getBoundingClientRect();
  const clamp = (share) => Math.min(Math.max(share, 0), 1);
  return [clamp((event.clientX - left) / width), clamp((event.clientY - top) / height)];
}

function boxBetween([x0, y0], [x1, y1]) {
  return { left: Math.min(x0, x1), top: Math.min(y0, y1), width: Math.abs(x1 - x0), height: Math.abs(y1 - y0) };
}

stage.onpointerdown = (event) => {
  dragStart = event.isPrimary && event.button === 0 ? pointOf(event) : null; // a second finger means a zoom
  stage.setPointerCapture(event.pointerId);
};
stage.onpointermove = (event) => dragStart && showBox(boxBetween(dragStart, pointOf(event)));
stage.onpointercancel = () => (dragStart = null);
stage.onpointerup = (event) => {
  if (!dragStart) return;
  const box = boxBetween(dragStart, pointOf(event));
  dragStart = null;
  if (Math.min(box.width * photo.width, box.height * photo.height) * visualViewport.scale >= MIN_DRAG_PIXELS) read(box);
  else askForBox();
};

function askForBox() {
  showBox(null);
  showMessage("Drag a box over a word or one line.");
}

/** Leaves the last photograph in place if this one cannot be opened. */
async function openPhoto(url) {
  await Object.assign(new Image(), { src: url }).decode();
  showBox(null);
  URL.revokeObjectURL(photo.src);
  photo.src = url;
  await photo.decode();
}

element("file").onchange = async ({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that choosing the same file again counts
  try {
    await openPhoto(URL.createObjectURL(file));
  } catch {
    return showMessage(`This browser cannot open ${file.name} as a picture. Choose a JPEG or a PNG.`, true);
  }
  if (photo.naturalWidth > 2 * photo.naturalHeight) read({ ...WHOLE }); // it is probably a crop already
  else askForBox();
};
element("whole").onclick = () => read({ ...WHOLE });

/** A sign that is drawn small and then enlarged, so that it is as blurry as a distant one. */
function sampleSign() {
  const [small, large] = [1, 6].map((zoom) =>
    Object.assign(document.createElement("canvas"), { width: 108 * zoom, height: 54 * zoom }).getContext("2d"),
  );
  Object.assign(small, { fillStyle: "#27473c", textAlign: "center" }).fillRect(0, 0, 108, 54);
  Object.assign(small, { fillStyle: "#f1e6c8", font: "bold 11px sans-serif" }).fillText("Harbour", 54, 17);
  small.font = "9px sans-serif";
  small.fillText("Fresh coffee 2.50", 54, 33);
  small.fillText("Open daily", 54, 46);
  large.drawImage(small.canvas, 0, 0, large.canvas.width, large.canvas.height);
  return large.canvas.toDataURL();
}

await openPhoto(sampleSign());
read({ left: 0.24, top: 0.11, width: 0.52, height: 0.26 });
