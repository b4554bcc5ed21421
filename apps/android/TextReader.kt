// Reads a crop of a word or a line with an estisr-edge artifact. Copy this file into your app, and at its end delete
// the adapter of the runtime that you do not use.
//
//   val reader = TextReader(ExecuTorchModel(path))
//   val (text, confidence) = reader.read(bitmap)

package estisr

import kotlin.math.abs
import kotlin.math.exp
import kotlin.math.floor
import kotlin.math.sign

private const val NEWEST_FORMAT = 2
private const val MAX_ASPECT = 500
private const val WEIGHT_ONE = 1 shl 22 // the resize is in fixed point, so that every platform gives the same pixels

data class Reading(val text: String, val confidence: Double)

interface TextModel : AutoCloseable {
    /** One of the artifact's settings, or null if it lacks that name. */
    fun metadata(name: String): String?

    /** The logits of one window. */
    fun run(window: FloatArray, width: Int, height: Int): FloatArray
}

class TextReader(private val model: TextModel) : AutoCloseable by model {
    init {
        require((model.metadata("format_version") ?: "1").toInt() <= NEWEST_FORMAT) {
            "This model needs a newer TextReader."
        }
    }

    private val alphabet =
        requireNotNull(model.metadata("alphabet")) { "This model has no alphabet, so estisr-edge did not write it." }
            .codePoints().toArray()
    private val size = (model.metadata("input_size") ?: "64x16").split("x").map { it.toInt() }
    private val width = size[0]
    private val height = size[1]
    private val stride = (model.metadata("window_stride") ?: "51").toInt()
    private val marginSteps = (model.metadata("window_margin_steps") ?: "3").toInt()
    private val lineScale = (model.metadata("line_scale") ?: "0.8").toDouble()

    /** Reads an upright crop: ARGB pixels, row by row. Do not resize it first. */
    fun read(argb: IntArray, cropWidth: Int, cropHeight: Int): Reading =
        decode(windows(argb, cropWidth, cropHeight).map { model.run(it, width, height) })

    /** The model's inputs: overlapping windows of the crop, channels first, in [0, 1]. */
    fun windows(argb: IntArray, cropWidth: Int, cropHeight: Int): List<FloatArray> {
        require(cropWidth > 0 && cropHeight > 0 && argb.size == cropWidth * cropHeight) {
            "A crop needs at least one pixel, and an Int for each."
        }
        require(maxOf(cropWidth, cropHeight) <= MAX_ASPECT * minOf(cropWidth, cropHeight)) {
            "This crop is over $MAX_ASPECT times as long as it is high. Cut it in parts."
        }
        val spare = lineScale * height * (cropWidth.toDouble() / cropHeight) - width
        val count = maxOf(1, 1 + floor(spare / stride + 0.5).toInt())
        val lineWidth = width + stride * (count - 1)
        val line = resizeAndTranspose(resizeAndTranspose(argb, cropWidth, lineWidth), cropHeight, height)
        val area = width * height
        return List(count) { index ->
            FloatArray(3 * area) { i ->
                val pixel = line[i % area / width * lineWidth + index * stride + i % width]
                (pixel shr (16 - 8 * (i / area)) and 255) / 255f
            }
        }
    }

    /** The reading that the windows' logits give. Near a cut, the next window has the better view. */
    fun decode(logits: List<FloatArray>): Reading {
        val classes = alphabet.size + 1
        val steps = logits.flatMapIndexed { index, values ->
            val first = if (index > 0) marginSteps else 0
            val end = values.size / classes - if (index < logits.lastIndex) marginSteps else 0
            (first until end).map { t -> softmax(values.copyOfRange(t * classes, (t + 1) * classes)) }
        }
        val best = steps.map { step -> step.indices.maxBy { step[it] } }
        val spelt = best.filterIndexed { t, winner -> winner != 0 && winner != best.getOrNull(t - 1) } // 0 is the blank
        val text = buildString { spelt.forEach { appendCodePoint(alphabet[it - 1]) } }
        return Reading(text, textProbability(steps, spelt))
    }
}

private fun bicubic(distance: Double): Double {
    val x = abs(distance)
    return if (x < 1) (1.5 * x - 2.5) * x * x + 1 else if (x < 2) (((x - 5) * x + 8) * x - 4) * -0.5 else 0.0
}

/** Resizes each row as Pillow's antialiased bicubic does, and makes it a column. Two calls resize both ways. */
private fun resizeAndTranspose(pixels: IntArray, from: Int, to: Int): IntArray {
    val rows = pixels.size / from
    val scale = from.toDouble() / to
    val spread = maxOf(1.0, scale)
    val resized = IntArray(to * rows)
    for (x in 0 until to) {
        val centre = (x + 0.5) * scale
        val first = maxOf(0, (centre - 2 * spread + 0.5).toInt())
        val end = minOf(from, (centre + 2 * spread + 0.5).toInt())
        val kernel = DoubleArray(end - first) { bicubic((first + it - centre + 0.5) * (1 / spread)) }
        val total = kernel.sum()
        val weights = IntArray(kernel.size) { (kernel[it] / total * WEIGHT_ONE + 0.5 * sign(kernel[it])).toInt() }
        for (row in 0 until rows) {
            for (shift in 0..16 step 8) {
                val start = row * from + first
                var sum = WEIGHT_ONE / 2
                for (i in weights.indices) sum += weights[i] * (pixels[start + i] shr shift and 255)
                resized[x * rows + row] += (sum / WEIGHT_ONE).coerceIn(0, 255) shl shift
            }
        }
    }
    return resized
}

private fun softmax(logits: FloatArray): DoubleArray {
    val largest = logits.max().toDouble()
    val weights = DoubleArray(logits.size) { exp(logits[it] - largest) }
    val total = weights.sum()
    return DoubleArray(weights.size) { weights[it] / total }
}

/** The probability of all the paths that spell these classes: CTC's forward pass. */
private fun textProbability(steps: List<DoubleArray>, spelt: List<Int>): Double {
    val states = (listOf(0) + spelt.flatMap { listOf(it, 0) }).toIntArray()
    val reached = DoubleArray(states.size) { if (it == 0) 1.0 else 0.0 }
    for (step in steps) {
        for (i in states.indices.reversed()) {
            if (i > 0) reached[i] += reached[i - 1]
            if (i > 1 && states[i] != states[i - 2]) reached[i] += reached[i - 2] // unequal characters need no blank
            reached[i] *= step[states[i]]
        }
    }
    return minOf(1.0, reached.takeLast(2).sum())
}

// ---- The adapter for Android's bitmaps ----

fun TextReader.read(crop: android.graphics.Bitmap): Reading {
    val readable = crop.copy(android.graphics.Bitmap.Config.ARGB_8888, false) // a hardware bitmap hides its pixels
    val argb = IntArray(crop.width * crop.height)
    readable.getPixels(argb, 0, crop.width, 0, 0, crop.width, crop.height)
    readable.recycle()
    return read(argb, crop.width, crop.height)
}

// ---- The adapter for ExecuTorch ----

/** `path` is a .pte on disk, so copy an asset out first. The runtime's own default is half of the cores. */
class ExecuTorchModel(path: String, threads: Int = 1) : TextModel {
    private val module = org.pytorch.executorch.Module.load(path, org.pytorch.executorch.Module.LOAD_MODE_FILE, threads)

    override fun metadata(name: String) = if (name in module.getMethods()) module.execute(name)[0].toStr() else null

    @Synchronized // an output lies in the module's own memory until it is copied
    override fun run(window: FloatArray, width: Int, height: Int): FloatArray {
        val image = org.pytorch.executorch.Tensor.fromBlob(window, longArrayOf(1, 3, height.toLong(), width.toLong()))
        return module.forward(org.pytorch.executorch.EValue.from(image)).last().toTensor().dataAsFloatArray
    }

    override fun close() = module.destroy()
}

// ---- The adapter for ONNX Runtime ----

/** `file` holds a .onnx. */
class OnnxModel(file: ByteArray, threads: Int = 1) : TextModel {
    init {
        android.system.Os.setenv("ORT_DISABLE_TELEMETRY", "1", true) // before the library loads
    }

    private val environment = ai.onnxruntime.OrtEnvironment.getEnvironment()
    private val options = ai.onnxruntime.OrtSession.SessionOptions().apply { setIntraOpNumThreads(threads) }
    private val session = environment.createSession(file, options)

    override fun metadata(name: String): String? = session.metadata.customMetadata[name]

    override fun run(window: FloatArray, width: Int, height: Int): FloatArray {
        val shape = longArrayOf(1, 3, height.toLong(), width.toLong())
        return ai.onnxruntime.OnnxTensor.createTensor(environment, java.nio.FloatBuffer.wrap(window), shape).use { image ->
            session.run(mapOf("image" to image), setOf("logits")).use { outputs ->
                (outputs[0] as ai.onnxruntime.OnnxTensor).floatBuffer.array()
            }
        }
    }

    override fun close() {
        session.close()
        options.close()
    }
}
