// Calls a virtual function of an object that its owner has destroyed.
#include <memory>
#include <vector>

struct Shape {
        virtual ~Shape() = default;
        virtual long area() const = 0;
};

struct Box : Shape {
        long width = 2, height = 3;

        long area() const override {
                return width * height;
        }
};

struct Scene {
        std::vector<std::unique_ptr<Shape>> shapes;
        Shape *selected = nullptr;

        __attribute__((noinline)) void clear() {
                shapes.clear(); /* fault */
        }
        __attribute__((noinline)) long measure(int scale) const {
                return selected->area() * scale;
        }
};

int main() {
        Scene scene;

        for (int i = 0; i < 3; i++)
                scene.shapes.push_back(std::make_unique<Box>());
        scene.selected = scene.shapes[1].get();
        scene.clear();
        return (int) scene.measure(2);
}
