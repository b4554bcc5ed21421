// Runs the reader on cases from stdin, with their logits in the model's place. test_phone_readers.py is the other side.

import estisr.TextModel
import estisr.TextReader
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.util.Base64

fun decoded(text: String): ByteBuffer = ByteBuffer.wrap(Base64.getDecoder().decode(text)).order(ByteOrder.LITTLE_ENDIAN)

fun encoded(bytes: ByteArray): String = Base64.getEncoder().encodeToString(bytes)

class Replay(private val settings: Map<String, String>, logits: List<String>) : TextModel {
    private val waiting = ArrayDeque(logits)
    val windows = mutableListOf<String>()

    override fun metadata(name: String) = settings[name]

    override fun run(window: FloatArray, width: Int, height: Int): FloatArray {
        check(window.size == 3 * width * height)
        val bytes = ByteBuffer.allocate(4 * window.size).order(ByteOrder.LITTLE_ENDIAN)
        windows += encoded(bytes.apply { asFloatBuffer().put(window) }.array())
        val floats = decoded(waiting.removeFirst()).asFloatBuffer()
        return FloatArray(floats.remaining()).also { floats.get(it) }
    }

    override fun close() {}
}

fun main() {
    val settings = readln().split(" ").chunked(2).associate { (name, value) -> name to String(decoded(value).array()) }
    for (words in generateSequence(::readlnOrNull).map { it.split(" ") }) {
        val rgb = decoded(words[2]).array().map { it.toInt() and 255 }
        val argb = rgb.chunked(3) { (r, g, b) -> (255 shl 24) or (r shl 16) or (g shl 8) or b }.toIntArray()
        val model = Replay(settings, words.drop(3))
        try {
            val (text, confidence) = TextReader(model).read(argb, words[0].toInt(), words[1].toInt())
            println("${encoded(text.toByteArray())} $confidence ${model.windows.joinToString(" ")}")
        } catch (refusal: IllegalArgumentException) {
            println("refused: ${refusal.message}")
        }
    }
}
