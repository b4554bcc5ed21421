// Reads a crop of a word or a line with an estisr-edge artifact. Copy this file into your app.
//
//   import * as ort from "onnxruntime-web/wasm";
//   const reader = new TextReader(await onnxModel(ort, await (await fetch("mobile-int8.onnx")).arrayBuffer()));
//   const { text, confidence } = await reader.read(context.getImageData(left, top, width, height));

const NEWEST_FORMAT = 2;
const MAX_ASPECT = 500;
const WEIGHT_ONE = 1 << 22; // the resize is in fixed point, so that every platform gives the same pixels
// What an artifact means that lacks the name.
const DEFAULTS = { input_size: "64x16", window_stride: "51", window_margin_steps: "3", line_scale: "0.8" };

export class TextReader {
  /** `model` has the artifact's `metadata`, and `run(window, width, height)`, which gives that window's logits. */
  constructor(model) {
    const settings = { ...DEFAULTS, ...model.metadata };
    if (!settings.alphabet) throw new Error("This model has no alphabet, so estisr-edge did not write it.");
    if (Number(settings.format_version) > NEWEST_FORMAT) throw new Error("This model needs a newer TextReader.");
    this.model = model;
    this.alphabet = [...settings.alphabet];
    [this.width, this.height] = settings.input_size.split("x").map(Number);
    this.stride = Number(settings.window_stride);
    this.marginSteps = Number(settings.window_margin_steps);
    this.lineScale = Number(settings.line_scale);
  }

  /** The `text` and `confidence` of an upright crop: RGBA bytes, as in an ImageData. Do not resize it first. */
  async read(crop) {
    const logits = [];
    for (const window of this.windows(crop)) logits.push(await this.model.run(window, this.width, this.height));
    return this.decode(logits);
  }

  /** The model's inputs: overlapping windows of the crop, channels first, in [0, 1]. */
  windows({ data, width, height }) {
    if (!(width > 0 && height > 0) || data.length !== 4 * width * height) {
      throw new Error("A crop needs at least one pixel, and four bytes for each.");
    }
    if (Math.max(width, height) > MAX_ASPECT * Math.min(width, height)) {
      throw new Error(`This crop is over ${MAX_ASPECT} times as long as it is high. Cut it in parts.`);
    }
    const spare = this.lineScale * this.height * (width / height) - this.width;
    const count = Math.max(1, 1 + Math.floor(spare / this.stride + 0.5));
    const lineWidth = this.width + this.stride * (count - 1);
    const line = resizeAndTranspose(resizeAndTranspose(data, width, lineWidth), height, this.height);
    const area = this.width * this.height;
    return Array.from({ length: count }, (_, index) =>
      new Float32Array(3 * area).map((_, i) => {
        const [channel, y, x] = [Math.floor(i / area), Math.floor((i % area) / this.width), i % this.width];
        return line[4 * (y * lineWidth + index * this.stride + x) + channel] / 255;
      }),
    );
  }

  /** The reading that the windows' logits give. Near a cut, the next window has the better view. */
  decode(logits) {
    const classes = this.alphabet.length + 1;
    const steps = logits.flatMap((values, index) => {
      const first = index > 0 ? this.marginSteps : 0;
      const end = values.length / classes - (index < logits.length - 1 ? this.marginSteps : 0);
      const step = (t) => softmax(values.slice(t * classes, (t + 1) * classes));
      return Array.from({ length: end - first }, (_, t) => step(first + t));
    });
    const best = steps.map((step) => step.reduce((winner, value, i) => (value > step[winner] ? i : winner), 0));
    const spelt = best.filter((winner, t) => winner !== 0 && winner !== best[t - 1]); // class 0 is the blank
    return { text: spelt.map((i) => this.alphabet[i - 1]).join(""), confidence: textProbability(steps, spelt) };
  }
}

function bicubic(distance) {
  const x = Math.abs(distance);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

/** Resizes each row as Pillow's antialiased bicubic does, and makes it a column. Two calls resize both ways. */
function resizeAndTranspose(pixels, from, to) {
  const rows = pixels.length / 4 / from;
  const scale = from / to;
  const spread = Math.max(1, scale);
  const resized = new Uint8ClampedArray(4 * to * rows);
  for (let x = 0; x < to; x++) {
    const centre = (x + 0.5) * scale;
    const first = Math.max(0, Math.trunc(centre - 2 * spread + 0.5));
    const end = Math.min(from, Math.trunc(centre + 2 * spread + 0.5));
    const kernel = Array.from({ length: end - first }, (_, i) => bicubic((first + i - centre + 0.5) * (1 / spread)));
    const total = kernel.reduce((a, b) => a + b);
    const weights = Int32Array.from(kernel, (k) => (k / total) * WEIGHT_ONE + 0.5 * Math.sign(k));
    for (let row = 0; row < rows; row++) {
      for (let channel = 0; channel < 3; channel++) {
        const start = 4 * (row * from + first) + channel;
        let sum = WEIGHT_ONE / 2;
        for (let i = 0; i < weights.length; i++) sum += weights[i] * pixels[start + 4 * i];
        resized[4 * (x * rows + row) + channel] = Math.floor(sum / WEIGHT_ONE);
      }
    }
  }
  return resized;
}

function softmax(logits) {
  const largest = logits.reduce((a, b) => Math.max(a, b));
  const weights = Float64Array.from(logits, (logit) => Math.exp(logit - largest));
  const total = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / total);
}

/** The probability of all the paths that spell these classes: CTC's forward pass. */
function textProbability(steps, spelt) {
  const states = [0, ...spelt.flatMap((character) => [character, 0])];
  const reached = states.map((_, i) => (i === 0 ? 1 : 0));
  for (const step of steps) {
    for (let i = states.length - 1; i >= 0; i--) {
      if (i > 0) reached[i] += reached[i - 1];
      if (i > 1 && states[i] !== states[i - 2]) reached[i] += reached[i - 2]; // unequal characters need no blank
      reached[i] *= step[states[i]];
    }
  }
  return Math.min(1, reached.at(-1) + (reached.at(-2) ?? 0));
}

// ---- The adapter for ONNX Runtime Web ----

/** `ort` is the onnxruntime-web module, and `file` is an ArrayBuffer with the .onnx. */
export async function onnxModel(ort, file) {
  const bytes = new Uint8Array(file);
  const session = await ort.InferenceSession.create(bytes);
  const outputs = (window, width, height) => session.run({ image: new ort.Tensor(window, [1, 3, height, width]) });
  return {
    metadata: onnxMetadata(bytes),
    outputs, // also has `sr`, the sharpened window, where the model makes one
    run: async (...input) => (await outputs(...input)).logits.data,
    close: () => session.release(),
  };
}

/** ONNX Runtime Web gives no metadata, so it is read from the file: field 14 has a name (1) and a value (2). */
function onnxMetadata(bytes) {
  const text = (entry, field) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(protobufFields(entry, field)[0]);
  return Object.fromEntries(protobufFields(bytes, 14).map((entry) => [text(entry, 1), text(entry, 2)]));
}

/** The contents of one field, in a message that holds only integers, strings and messages. */
function protobufFields(bytes, field) {
  const found = [];
  let at = 0;
  const integer = () => (bytes[at] >= 128 ? bytes[at++] - 128 + 128 * integer() : bytes[at++]);
  while (at < bytes.length) {
    const [tag, size] = [integer(), integer()];
    if (tag >> 3 === field) found.push(bytes.subarray(at, at + size));
    if (tag % 8 === 2) at += size; // otherwise `size` was the field's own value
  }
  return found;
}
