// Reads a crop of a word or a line with an estisr-edge artifact. Copy this file into your app.
// The adapters at its end need Apple's libraries, and we have never compiled them: check them with the test vectors.
//
//   let reader = try TextReader(CoreMLModel(compiledModelURL))
//   let reading = try reader.read(cgImage)

import Foundation

private let newestFormat = 2
private let maxAspect = 500
private let weightOne = 1 << 22  // the resize is in fixed point, so that every platform gives the same pixels

struct Reading {
    let text: String
    let confidence: Double
}

struct TextReaderError: LocalizedError {
    let errorDescription: String?
    init(_ message: String) { errorDescription = message }
}

protocol TextModel {
    /// One of the artifact's settings, or nil if it lacks that name.
    func metadata(_ name: String) throws -> String?

    /// The logits of one window.
    func run(_ window: [Float], width: Int, height: Int) throws -> [Float]
}

struct TextReader {
    private let model: TextModel
    private let alphabet: [Unicode.Scalar]
    private let width: Int
    private let height: Int
    private let stride: Int
    private let marginSteps: Int
    private let lineScale: Double

    init(_ model: TextModel) throws {
        guard try Int(model.metadata("format_version") ?? "1")! <= newestFormat else {
            throw TextReaderError("This model needs a newer TextReader.")
        }
        guard let characters = try model.metadata("alphabet") else {
            throw TextReaderError("This model has no alphabet, so estisr-edge did not write it.")
        }
        self.model = model
        alphabet = Array(characters.unicodeScalars)
        let size = try (model.metadata("input_size") ?? "64x16").split(separator: "x").map { Int($0)! }
        width = size[0]
        height = size[1]
        stride = try Int(model.metadata("window_stride") ?? "51")!
        marginSteps = try Int(model.metadata("window_margin_steps") ?? "3")!
        lineScale = try Double(model.metadata("line_scale") ?? "0.8")!
    }

    /// Reads an upright crop: ARGB pixels, row by row. Do not resize it first.
    func read(argb: [UInt32], cropWidth: Int, cropHeight: Int) throws -> Reading {
        let inputs = try windows(argb: argb, cropWidth: cropWidth, cropHeight: cropHeight)
        return decode(try inputs.map { try model.run($0, width: width, height: height) })
    }

    /// The model's inputs: overlapping windows of the crop, channels first, in [0, 1].
    func windows(argb: [UInt32], cropWidth: Int, cropHeight: Int) throws -> [[Float]] {
        guard cropWidth > 0, cropHeight > 0, argb.count == cropWidth * cropHeight else {
            throw TextReaderError("A crop needs at least one pixel, and a UInt32 for each.")
        }
        guard max(cropWidth, cropHeight) <= maxAspect * min(cropWidth, cropHeight) else {
            throw TextReaderError("This crop is over \(maxAspect) times as long as it is high. Cut it in parts.")
        }
        let aspect = Double(cropWidth) / Double(cropHeight)
        let spare = lineScale * Double(height) * aspect - Double(width)
        let count = max(1, 1 + Int(floor(spare / Double(stride) + 0.5)))
        let lineWidth = width + stride * (count - 1)
        let columns = resizeAndTranspose(argb, from: cropWidth, to: lineWidth)
        let line = resizeAndTranspose(columns, from: cropHeight, to: height)
        let area = width * height
        return (0..<count).map { (index: Int) -> [Float] in
            (0..<3 * area).map { (i: Int) -> Float in
                let y = i % area / width
                let x = index * stride + i % width
                let shift = 16 - 8 * (i / area)
                return Float((line[y * lineWidth + x] >> shift) & 255) / 255
            }
        }
    }

    /// The reading that the windows' logits give. Near a cut, the next window has the better view.
    func decode(_ logits: [[Float]]) -> Reading {
        let classes = alphabet.count + 1
        var steps: [[Double]] = []
        for (index, values) in logits.enumerated() {
            let first = index > 0 ? marginSteps : 0
            let end = values.count / classes - (index < logits.count - 1 ? marginSteps : 0)
            for t in first..<end { steps.append(softmax(values[t * classes..<(t + 1) * classes])) }
        }
        let best = steps.map { $0.firstIndex(of: $0.max()!) ?? 0 }
        let spelt = zip(best, [0] + best).filter { $0.0 != 0 && $0.0 != $0.1 }.map { $0.0 }  // 0 is the blank
        var text = ""
        text.unicodeScalars.append(contentsOf: spelt.map { alphabet[$0 - 1] })
        return Reading(text: text, confidence: textProbability(steps, spelt))
    }
}

private func bicubic(_ distance: Double) -> Double {
    let x = abs(distance)
    if x < 1 { return (1.5 * x - 2.5) * x * x + 1 }
    let cubic: Double = ((x - 5) * x + 8) * x - 4
    return x < 2 ? cubic * -0.5 : 0
}

/// Resizes each row as Pillow's antialiased bicubic does, and makes it a column. Two calls resize both ways.
private func resizeAndTranspose(_ pixels: [UInt32], from: Int, to: Int) -> [UInt32] {
    let rows = pixels.count / from
    let scale = Double(from) / Double(to)
    let spread = max(1, scale)
    var resized = [UInt32](repeating: 0, count: to * rows)
    for x in 0..<to {
        let centre = (Double(x) + 0.5) * scale
        let first = max(0, Int(centre - 2 * spread + 0.5))
        let end = min(from, Int(centre + 2 * spread + 0.5))
        let kernel = (first..<end).map { bicubic((Double($0) - centre + 0.5) * (1 / spread)) }
        let total = kernel.reduce(0, +)
        let weights = kernel.map { Int(($0 / total * Double(weightOne)).rounded()) }
        for row in 0..<rows {
            for shift in stride(from: 0, through: 16, by: 8) {
                let start = row * from + first
                var sum = weightOne / 2
                for i in weights.indices { sum += weights[i] * Int((pixels[start + i] >> shift) & 255) }
                resized[x * rows + row] += UInt32(min(max(sum / weightOne, 0), 255)) << shift
            }
        }
    }
    return resized
}

private func softmax(_ logits: ArraySlice<Float>) -> [Double] {
    let largest = Double(logits.max()!)
    let weights = logits.map { exp(Double($0) - largest) }
    let total = weights.reduce(0, +)
    return weights.map { $0 / total }
}

/// The probability of all the paths that spell these classes: CTC's forward pass.
private func textProbability(_ steps: [[Double]], _ spelt: [Int]) -> Double {
    let states = [0] + spelt.flatMap { [$0, 0] }
    var reached = states.indices.map { $0 == 0 ? 1.0 : 0.0 }
    for step in steps {
        for i in states.indices.reversed() {
            if i > 0 { reached[i] += reached[i - 1] }
            if i > 1 && states[i] != states[i - 2] { reached[i] += reached[i - 2] }  // unequal characters need no blank
            reached[i] *= step[states[i]]
        }
    }
    return min(1, reached.suffix(2).reduce(0, +))
}

// ---- The adapter for Core Graphics' images ----

import CoreGraphics

extension TextReader {
    /// A CGImage knows nothing of its UIImage's orientation, so turn a camera's picture upright first.
    func read(_ crop: CGImage) throws -> Reading {
        var argb = [UInt32](repeating: .max, count: crop.width * crop.height)  // white, behind any transparency
        try argb.withUnsafeMutableBytes { bytes in
            guard let context = CGContext(
                data: bytes.baseAddress, width: crop.width, height: crop.height, bitsPerComponent: 8,
                bytesPerRow: 4 * crop.width, space: CGColorSpaceCreateDeviceRGB(),
                bitmapInfo: CGImageAlphaInfo.noneSkipFirst.rawValue | CGBitmapInfo.byteOrder32Little.rawValue)
            else { throw TextReaderError("This crop's pixels cannot be read.") }
            context.draw(crop, in: CGRect(x: 0, y: 0, width: crop.width, height: crop.height))
        }
        return try read(argb: argb, cropWidth: crop.width, cropHeight: crop.height)
    }
}

// ---- The adapter for Core ML ----

import CoreML

struct CoreMLModel: TextModel {
    private let model: MLModel

    /// `url` is the .mlmodelc that Xcode makes of the .mlpackage.
    init(_ url: URL) throws { model = try MLModel(contentsOf: url) }

    func metadata(_ name: String) -> String? {
        (model.modelDescription.metadata[.creatorDefinedKey] as? [String: String])?[name]
    }

    /// The package takes an image, so the window becomes bytes again.
    func run(_ window: [Float], width: Int, height: Int) throws -> [Float] {
        var created: CVPixelBuffer?
        CVPixelBufferCreate(nil, width, height, kCVPixelFormatType_32BGRA, nil, &created)
        guard let buffer = created else { throw TextReaderError("There is no memory for a window.") }
        CVPixelBufferLockBaseAddress(buffer, [])
        let bgra = CVPixelBufferGetBaseAddress(buffer)!.assumingMemoryBound(to: UInt8.self)
        let rowBytes = CVPixelBufferGetBytesPerRow(buffer)
        bgra.initialize(repeating: 255, count: rowBytes * height)
        for (i, value) in window.enumerated() {
            let channel = i / (width * height)
            let pixel = i / width % height * rowBytes + 4 * (i % width)
            bgra[pixel + 2 - channel] = UInt8((255 * value).rounded())
        }
        CVPixelBufferUnlockBaseAddress(buffer, [])
        let inputs = try MLDictionaryFeatureProvider(dictionary: ["image": MLFeatureValue(pixelBuffer: buffer)])
        let logits = try model.prediction(from: inputs).featureValue(for: "logits")!.multiArrayValue!
        return MLShapedArray<Float>(logits).scalars
    }
}

// ---- The adapter for ExecuTorch ----

#if canImport(ExecuTorch)
    import ExecuTorch

    /// Call it from one thread at a time.
    struct ExecuTorchModel: TextModel {
        private let module: ExecuTorch.Module

        /// `path` is a .pte.
        init(_ path: String) { module = ExecuTorch.Module(filePath: path) }

        func metadata(_ name: String) throws -> String? {
            guard try module.methodNames().contains(name) else { return nil }
            return try module.execute(name) as String
        }

        func run(_ window: [Float], width: Int, height: Int) throws -> [Float] {
            let outputs: [Tensor<Float>] = try module.forward(Tensor<Float>(window, shape: [1, 3, height, width]))
            return outputs.last!.scalars()
        }
    }
#endif
